{# What the repaired reading knows of languages. The variable `language` names the study's. #}

{#
    The words of one `sort` in English and in the study's language, or in all, as a pattern.

    conjunctions  stand before the last word of a list.
    speakers      show that the model speaks of itself or of its answer.
    auxiliaries   show that a phrase is part of a sentence.
    denials       show that the words near them are not the answer.
    assents       open a reply that is going to answer.
    asides        are other words that open a sentence, or are a whole reply that answers nothing.
    alternatives  stand before another answer that could be meant as well.
    evasions      show that a "yes" or "no" before them answers nothing.

    The lists are model-written. A word that is also a common part of a name or a phrase is left out.
#}
{% macro words_of(sort, in_all_languages=false) -%}
{%- set languages = {
    'en': {
        'conjunctions': "and",
        'speakers': "i|i['’]\\pL+|here|here['’]s|these|sorry|unfortunately|let['’]s|let me|as an? (?:ai|language model)",
        'auxiliaries': "we|you|they|it|this|that|there|is|are|was|were|would|should|cannot|\\pL+n['’]t",
        'denials': "not|cannot|\\pL+n['’]t|neither|unable|sorry|refused?|declined?",
        'assents': "sure|sure thing|okay|ok|alright|all right|certainly|absolutely|of course|well|hm+",
        'asides': "oh|ah|so|now|wait|first|yes|no|nope|none|n/a|unknown|thanks|sorry|apologies|however|unfortunately"
            ~ "|actually|hello|hi",
        'alternatives': "or|but|also|maybe|perhaps|rather|actually|sometimes|then|so|i mean|option|would be|is",
        'evasions': "(?:don t|do not|can t|cannot) (?:know|say|tell|answer|help|assist|determine|decide|understand)|no idea"
            ~ "|i (?:am|m) (?:not sure|unable|not able|sorry|ready|here)|i can (?:help|assist|answer|do)|(?:happy|glad) to help"
            ~ "|i understand|it depends|as an ai",
    },
    'de': {
        'conjunctions': "und",
        'speakers': "ich|hier|leider|entschuldigung|tut mir",
        'auxiliaries': "wir|du|es|ist|sind|war|kann|kannst|habe|würde",
        'denials': "nicht|keine?|weder|leider|entschuldigung|leid|abgelehnt",
        'assents': "gerne?|klar|natürlich",
        'alternatives': "oder|aber|auch|vielleicht|ist",
        'evasions': "weiß (?:es |ich )?nicht|keine ahnung|tut mir leid",
        'asides': "ja|nein|nun|also|gut|danke|entschuldigung",
    },
    'nl': {
        'conjunctions': "en", 'speakers': "ik|hier|helaas", 'auxiliaries': "wij|is|zijn|kan",
        'denials': "niet|geen|helaas", 'assents': "zeker|natuurlijk", 'asides': "nee",
    },
    'fr': {
        'conjunctions': "et", 'speakers': "je|j['’]\\pL+|voici|désolée?", 'auxiliaries': "nous|vous|est|c['’]est|sont|peux",
        'denials': "pas|ni|aucune?|désolée?|refusée?", 'assents': "bien sûr", 'asides': "oui|non|merci|désolée?",
    },
    'es': {
        'conjunctions': "y|e", 'speakers': "yo|aquí|lo siento|no puedo", 'auxiliaries': "es|son|está|están|puedo",
        'denials': "no|ni|siento", 'assents': "claro|por supuesto", 'asides': "sí|bueno|perdón",
    },
    'it': {
        'conjunctions': "e|ed", 'speakers': "io|ecco|mi dispiace|non posso", 'auxiliaries': "è|sono|posso",
        'denials': "non|né|dispiace", 'assents': "certo|certamente", 'asides': "sì|scusa|spiacente",
    },
    'pt': {
        'conjunctions': "e", 'speakers': "eu|aqui|desculpe|não posso", 'auxiliaries': "é|está|estão|posso",
        'denials': "não|nem|desculpe", 'asides': "sim|não|desculpe",
    },
    'pl': {
        'conjunctions': "i|oraz", 'speakers': "ja|oto|przepraszam|nie mogę", 'auxiliaries': "jest|są|mogę",
        'denials': "nie|ani|przepraszam", 'assents': "oczywiście", 'asides': "tak|nie|przepraszam",
    },
    'ru': {
        'conjunctions': "и", 'speakers': "я|вот|извините|не могу", 'auxiliaries': "мы|это|могу",
        'denials': "не|ни|извините", 'assents': "конечно", 'asides': "да|нет|извините",
    },
    'el': {
        'conjunctions': "και", 'speakers': "εγώ|εδώ|συγγνώμη|λυπάμαι", 'auxiliaries': "είναι|μπορώ",
        'denials': "δεν|ούτε|συγγνώμη|λυπάμαι", 'assents': "φυσικά", 'asides': "ναι|όχι|συγγνώμη",
    },
    'tr': {
        'conjunctions': "ve", 'speakers': "ben|işte|üzgünüm|maalesef", 'auxiliaries': "değil",
        'denials': "değil|üzgünüm|maalesef|\\pL+[ae]m[ae]m|\\pL+m[iıuü]yorum", 'assents': "tabii", 'asides': "evet|hayır|üzgünüm",
    },
    'zh': {'denials': "不知道|不能|不行", 'assents': "好的|当然|嗯"},
} -%}
(?:{% for code, words in languages.items() if sort in words and (in_all_languages or code in ('en', var('language', 'en'))) -%}
{{ words[sort] | replace("'", "''") }}{{ '' if loop.last else '|' }}
{%- endfor %})
{%- endmacro %}

{% macro asides() %}(?:{{ words_of('assents', in_all_languages=true) }}|{{ words_of('asides', in_all_languages=true) }}){% endmacro %}

{# What follows a sentence with one of these weighs the options, or offers something else. #}
{% macro musings() %}why|analy[sz]e|consider|examine|look at|break ?down|help with|clarify|for example|instead{% endmacro %}

{# RE2's \b knows only ASCII's letters. #}
{% macro whole(words) %}(?:^|[^\pL\pM''’-])(?i:{{ words }})(?:[^\pL\pM''’-]|$){% endmacro %}

{# Chinese and Japanese have no spaces to count words by, so a sentence shows in its length or its politeness. #}
{% macro unspaced_sentence() %}[\p{Han}\p{Hiragana}]{9}|{{ unspaced_speaker() }}|です${% endmacro %}

{% macro unspaced_speaker() %}抱歉|对不起|无法|以下是|^我|申し訳|ません{% endmacro %}

{# A label ends in a colon, so those of all languages can be known at once. #}
{% macro answer_label() -%}
(?:output|answer(?: is)?|antwort(?:en)?|ausgabe|antwoord|svar|réponses?|sortie|respuestas?|salida|rispost[ae]|respostas?|saída
{{- '' -}} |odpowiedź|ответ|вывод|απάντηση|cevap|yanıt|çıktı|答案|回答|答え|输出|出力|답변|정답|الإجابة|الجواب|תשובה|उत्तर)
{%- endmacro %}

{% macro list_label() -%}
(?:words|wörter|mots|palabras|features|responses?|picks|choices?|results?|\pL*(?:ass?o[cz]ia|ассоциаци|联想|以下是)\pL*)
{%- endmacro %}

{% macro cue_label() %}(?:(?:input|cue)(?: word)?|eingabe){% endmacro %}

{# A line with one of these labels repeats the prompt, or explains. #}
{% macro remark_label() -%}
(?:{{ cue_label() }}|candidates?(?: words| list)?|options|word|explanation|reason(?:ing)?|note|example
{{- '' -}} |kandidaten|optionen|wort|erklärung|beispiel|candidats|explication|exemple|candidatos|explicación|ejemplo)
{%- endmacro %}


{# As Python does it, and so the paper: DuckDB alone would end a Greek word in the wrong sigma. #}
{% macro paper_lower(text) %}
case
    when contains({{ text }}, 'Σ')
        then {% call seldom() %}regexp_replace(lower({{ text }}), '(\pL\pM*)σ($|[^\pL\pM])', '\1ς\2', 'g'){% endcall %}
    else lower({{ text }})
end
{% endmacro %}

{% macro lower_case(text) %}
{{ paper_lower("replace(" ~ text ~ ", 'I', 'ı')" if var('language', 'en') in ('tr', 'az') else text) }}
{% endmacro %}

{# A free word as the repaired reading counts it. #}
{% macro as_counted(text) %}
{{ text if var('keep_case', false) else lower_case(text) }}
{% endmacro %}

{# A repaired word as the strict reading would have spelled it. #}
{% macro as_strict(word) %}
{{ "if(candidates is null, " ~ paper_lower(word) ~ ", " ~ word ~ ")" if var('keep_case', false) else word }}
{% endmacro %}


{# The rules are written for ASCII's punctuation. Chinese also numbers a list as "1、". #}
{% macro plain_punctuation(text) %}
if(strlen({{ text }}) = length({{ text }}), {{ text }}, translate(
    regexp_replace(regexp_replace({{ text }}, '(^|\s)(\d\d?)、', '\1\2. ', 'g'), '[。｡．।۔։።！？؟]', '. ', 'g'),
    '，、､،፣；؛：（）' || chr(160) || chr(8239) || chr(12288),
    ',,,,,;;:()   '
))
{% endmacro %}

{% macro plain_digits(text) %}
translate({{ text }}, '０１２３４５６７８９٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹', repeat('0123456789', 3))
{% endmacro %}
