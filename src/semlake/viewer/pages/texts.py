"""The study's texts, and one text with its surprisals, options and ratings."""

from semlake.extract.stimuli.templates import fill_row
from semlake.lake.items import slot_values
from semlake.viewer.page import Nothing, Page

_ITEMS = "select item, text, labels\nfrom items\nwhere study = $study"
_SOUGHT = (
    "\n    and contains(lower(concat_ws(' ', item, text, array_to_string(map_values(labels), ' '))), lower($text))"
)
_OF_ITEM = "where study = $study and item = $item"
_ALL = "order by all"
_SCORED = """
    select distinct paradigm, condition, template from prompts join paradigms using (study, paradigm, condition)
    where study = $study and items = 'texts' and role = 'prompt' and not is_text order by all"""


def texts(page: Page) -> None:
    _require_texts(page)
    query = _ITEMS + _SOUGHT * bool(page["text"])
    [page.shown["totals"]] = page.look_up(f"select count(*) as n from ({query})")
    if not page.block("texts", query, is_paged=True).rows:
        raise Nothing("No text, id or label has these letters. Search for fewer.")


def text(page: Page) -> None:
    _require_texts(page)
    if not (rows := page.look_up(f"select item, text, instruction, labels from items {_OF_ITEM}")):
        raise Nothing(f"The study has no text “{page['item']}”. Its texts are under Texts.")
    page.shown["item"] = rows[0]
    page.block(
        "surprisals",
        f"select model, position, word, surprisal, plain\nfrom word_surprisals\n{_OF_ITEM}\norder by model, position",
    )
    series = "model, paradigm, condition"
    page.block("choices", f"select {series}, option, probability, valid_mass, n\nfrom item_choices\n{_OF_ITEM}\n{_ALL}")
    page.block("ratings", f"select {series}, rating, valid_mass, n\nfrom judgments\n{_OF_ITEM}\n{_ALL}")
    items = page.tables.catalog.sql_as_last_seen(page.spell_out(f"from items {_OF_ITEM}")).to_arrow_table()
    values = {"n": "1"} | slot_values(items, page["item"])
    page.shown["prompts"] = [row | {"text": fill_row(row["template"], values).text} for row in page.look_up(_SCORED)]
    page.shown["written"] = page.look_up(
        f"select {series} from paradigms where study = $study and is_text and items = 'texts' {_ALL}"
    )


def _require_texts(page: Page) -> None:
    study = page.study
    if page.look_up("select item from items where study = $study limit 1"):
        return
    if page.tables.functions.contents(study).shards["items"]:
        raise Nothing("The study has texts, but its tables do not have them yet. Run `semlake build`.")
    raise Nothing("The study has no texts. To give it some, add `[texts]` to its study file and run it again.")
