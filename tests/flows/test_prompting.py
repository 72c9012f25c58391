"""Settings that change what a model is asked are applied, refused with the cause, or taken from the study's data."""

import numpy as np
import peft
import pytest
import torch

from semlake import Lake, SemlakeError
from semlake.flows.planning.plan import make_plan
from semlake.lake.store import Store
from support.models import WORDS, make_module, make_tokenizer, save_model
from support.servers import StandIn
from support.studies import write_study

ASSOCIATE = "[free_association]\nruns = 1\nmax_new_tokens = 4\n"
RATE = "[paradigms.size]\nitems = 'words'\nanswer = 'number'\nscale = [0, 1]\nread = 'probabilities'\n"
STATES = "[states]\nstrategies = ['meaning']\n"
THINKING = "{% for m in messages %}{{ m.content }}\n{% endfor %}<think>\n"


@pytest.mark.parametrize(
    ("settings", "body", "message"),
    [
        ("system_prompt = 'Be a child.'", STATES, "has a system_prompt and gets no prompt"),
        ("thinking = 8", ASSOCIATE, "no marks for thoughts"),
        ("thinking = true", ASSOCIATE, "thinking: Input should be a valid integer"),
        ("thinking = 8", "[scored_choice]", "can think only in a chat, and scored_choice is plain text"),
        ("thinking = 8", STATES, "states are taken without it"),
        ("thinking = 8", ASSOCIATE + STATES + "[interventions.s]\nkind = 'swap'", "cannot think under an intervention"),
        ("thinking = 8, backend = 'vllm'", ASSOCIATE, "needs a trained model and the transformers back end"),
        ("adapter = 'a', backend = 'vllm'", ASSOCIATE, "needs a trained model and the transformers back end"),
        (
            "backend = 'http', base_url = 'https://openrouter.ai/api/v1', api_key_env = 'KEY'",
            ASSOCIATE,
            "put the key in the environment variable SEMLAKE_KEY_OPENROUTER_AI",
        ),
        ("seed = 0", RATE + 'prompt = "joy: 0.9\\n{cue}:"', "shows the decimal 0.9"),
        ("seed = 0", RATE + 'prompt = "joy: .9\\n{cue}:"', r"shows the decimal \.9"),
        ("seed = 0", STATES + "start = 'None'", "write it in lower case"),
        ("seed = 0", STATES + "start = 'no such token'", "not one token of llama"),
    ],
)
def test_what_cannot_work_is_refused_by_the_plan(semlake_, models, tmp_path, settings, body, message):
    with pytest.raises(SemlakeError, match=message):
        semlake_("plan", write_study(tmp_path / "s.toml", [f"{{id = '{models['llama']}', {settings}}}"], body))


def test_an_intervention_on_a_prompts_first_token_is_refused(semlake_, unpacked, tmp_path):
    body = STATES + "[scored_choice]\nprompt = '{cue} and'\n[interventions.s]\nkind = 'swap'"
    with pytest.raises(SemlakeError, match="would change the first token"):
        semlake_("plan", write_study(tmp_path / "s.toml", [unpacked / "format2-corrected/bare"], body))


def test_a_target_that_cannot_be_spelled_is_refused(semlake_, models, tmp_path):
    (tmp_path / "t.csv").write_text("text,word\na dog,dog\na <end> here,<end>\n")
    body = "[texts]\nfile = 't.csv'\ntarget = 'word'\n[states]\nstrategies = ['target']"
    with pytest.raises(SemlakeError, match=r"cannot spell 1 of the targets.*<end>"):
        semlake_("plan", write_study(tmp_path / "s.toml", [models["llama"]], body, words=()))


def test_thoughts_are_kept_beside_the_answers_and_never_read(semlake_, tmp_path):
    make_tokenizer(THINKING).save_pretrained(save_model(tmp_path / "m"))
    listed = ["'m'", "{id = 'm', label = 'thinker', thinking = 12}"]
    body = "[forced_choice]\nconstrain = 'always'\ncandidates = 12\nretest_cues = 0"
    semlake_("collect", write_study(tmp_path / "s.toml", listed, body))
    semlake_("build")
    query = "select model, count(*), count(thoughts), bool_and(is_compliant), bool_and(output like 'output: %, %')"
    assert semlake_.rows(f"{query} from attempts group by all order by all") == [
        ("m", 48, 0, True, True),
        ("thinker", 48, 48, True, True),
    ]
    assert semlake_.rows("select sum(n) from counts group by model") == [(96,), (96,)]
    assert semlake_.rows("select forced_share from compliance") == [(1,), (1,)]
    assert semlake_.rows("select count(*) from responses where is_counted group by model") == [(96,), (96,)]


def test_an_unset_setting_keeps_the_value_of_the_studys_data(semlake_, models, tmp_path, capsys):
    model, own = f"{{id = '{models['llama']}', stop = ['x']}}", ASSOCIATE + "temperature = 0.3\nprompt = '- {cue}:'\n"
    semlake_("collect", write_study(tmp_path / "s.toml", [model], own, top="seed = 3"))
    before = make_plan(tmp_path / "s.toml", Store(semlake_.lake)).identity
    study = write_study(tmp_path / "s.toml", [models["llama"]], "[free_association]\nruns = 2")
    assert make_plan(study, Store(semlake_.lake)).identity == before
    assert "keep the values of the study's data: seed = 3, " in capsys.readouterr().err
    assert make_plan(study, Store(tmp_path / "new")).identity["free_association.temperature"] == 0.7


def test_a_server_that_names_another_model_in_a_later_run_stops_the_collection(semlake_, tmp_path):
    class Named(StandIn):
        model = "llama"

        def reply(self, *request):
            status, content = super().reply(*request)
            return status, content[:-1] + f', "model": "{self.model}"}}'.encode()

    with Named(lambda prompt, seed: f"cat{seed}") as server:
        model = f"{{id = 'm', backend = 'http', base_url = '{server.url}'}}"
        semlake_("collect", write_study(tmp_path / "s.toml", [model], ASSOCIATE))
        server.model, study = "mistral", write_study(tmp_path / "s.toml", [model], ASSOCIATE.replace("1", "2"))
        with pytest.raises(SemlakeError, match=r"(?s)mistral.*llama|llama.*mistral"):
            semlake_("collect", study)
        server.model = "llama"
        semlake_("collect", study)
    semlake_("build")
    assert semlake_.rows("select server_model, count(*) from server_replies group by all") == [("llama", 48)]


def test_a_study_applies_an_adapter_with_its_chat_template_and_counts_it_to_its_bases_family(semlake_, tmp_path):
    make_tokenizer(None).save_pretrained(save_model(tmp_path / "base"))
    (tmp_path / "base/chat_template.jinja").unlink()
    lora = peft.LoraConfig(r=2, lora_alpha=4, target_modules=["down_proj"], init_lora_weights=False)
    tuned = peft.get_peft_model(make_module(), lora)
    tuned.save_pretrained(tmp_path / "lora")
    make_tokenizer().save_pretrained(tmp_path / "lora")
    listed, body = ["'base'", "{id = 'base', adapter = 'lora'}"], f"{ASSOCIATE}models = ['base-lora']\n{STATES}"
    study = write_study(tmp_path / "s.toml", listed, body)
    for command in ("collect", "extract"):
        semlake_(command, study)
    semlake_("build")
    assert semlake_.rows("select model, family, adapter is null from models order by all") == [
        ("base", "base", True),
        ("base-lora", "base", False),
    ]
    ids = make_tokenizer()("What is the meaning of the word dog", return_tensors="pt")["input_ids"]
    expected = tuned(ids, output_hidden_states=True).hidden_states[2][0, -1].detach()
    found = Lake(semlake_.lake).activations("tiny", "base-lora", "meaning").layer(2)[0]
    np.testing.assert_allclose(found, expected, atol=2e-4)
    (tmp_path / "lora/chat_template.jinja").write_text(THINKING)
    with pytest.raises(SemlakeError, match=r"models\.base-lora\.adapter has changed"):
        semlake_("plan", study)
    with pytest.raises(SemlakeError, match="holds only an adapter"):
        semlake_("plan", write_study(tmp_path / "t.toml", ["'lora'"], STATES, name="other"))


@pytest.mark.usefixtures("prefect")
def test_a_token_whose_state_is_an_outlier_enters_no_mean(semlake_, tmp_path):
    module, tokenizer = make_module(), make_tokenizer()
    [outlier] = tokenizer(" cow", add_special_tokens=False)["input_ids"]
    module.model.embed_tokens.weight.data[outlier, 3] = 5000
    module.save_pretrained(tmp_path / "m")
    tokenizer.save_pretrained(tmp_path / "m")
    rows = [f"the {word} cow,{word},{'ab'[number % 2]},{number // 2}" for number, word in enumerate(WORDS[4:16])]
    (tmp_path / "t.csv").write_text("\n".join(["text,word,kind,set", "a cow hat,cow,a,0", *rows]))
    body = """[texts]\nfile = 't.csv'\ntarget = 'word'\n[states]\nstrategies = ['meaning', 'mean', 'target']
        [scored_choice]\n[interventions.s]\nkind = 'swap'\narms = ['donor']
        [analysis.probes]\nlabel = 'kind'\nheld_out = ['set']\npermutations = 3
        [analysis.separation]\nlabels = ['kind']\npermutations = 3"""
    semlake_("run", write_study(tmp_path / "s.toml", ["'m'", "{id = 'm', weights = 'random'}"], body))
    meaning, mean, target = (
        Lake(semlake_.lake).activations("tiny", "m", name) for name in ("meaning", "mean", "target")
    )
    assert set(WORDS) - set(meaning.items) == {"cow"} and set(mean.items) - set(target.items) == {"1"}
    ids = torch.tensor(tokenizer("a cow hat")["input_ids"])
    hidden = module(ids[None], output_hidden_states=True).hidden_states[2][0, 1:].detach()
    np.testing.assert_allclose(mean.layer(2)[0], hidden[ids[1:] != outlier].mean(0), atol=2e-4)
    assert semlake_.rows("select model, word from left_out where source = 'meaning'") == [("m", "cow")]
    assert semlake_.value("select bool_and(is_complete) from completeness")
    assert semlake_.value("select count(distinct cue) from swaps") == len(WORDS) - 1
