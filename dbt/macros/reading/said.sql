{#
    What a model said aloud, as `_said`: its text without reasoning and control tokens, in ASCII's punctuation, and with
    a mark where the token limit cut it. Also adds `_has_reasoning` and `_has_tokens`.

    Every mark of reasoning is first written as <think> or </think>. Few answers have any, so one search
    spares the others these steps.
#}
{% macro what_was_said(texts) %}
heard as (
    select
        *,
        case
            when parsed is not null then array_to_string(_given_parts, ';')
            when finish_reason = 'length' and not regexp_matches(_written, '[.!。\n][ "*]*$') then _written || {{ cut_mark() }}
            else _written
        end as _heard
    from {{ texts }}
),

tagged as (
    select
        *,
        case when regexp_matches(_heard, '[<\[◁]|assistant|^\s*analysis|hinking\.|Response|my response') then _heard
            .regexp_replace('{{ reasoning_end() }}', '</think>', 'g')
            .regexp_replace('{{ reasoning_start() }}', '<think>', 'g')
        end as _tagged
    from heard
),

unreasoned as (
    select
        *,
        -- A block may lack its end, if the token limit cut it, or its start, if that stood in the prompt.
        _tagged.regexp_replace('(?s)<think>.*?(?:</think>|$)', '', 'g').regexp_replace('(?s)^.*</think>', '') as _unreasoned
    from tagged
),

untagged as (
    select
        *,
        coalesce(
            _unreasoned
            .regexp_replace('^(?:\s*{{ control_token() }}(?:(?:assistant|model)\b)?)+|^\s*assistant\n\n', '')
            -- Another turn may follow. Where Llama's tokens were dropped, its role follows the last word.
            .regexp_replace('(?s)(?:{{ turn_end() }}).*|([\pL.])assistant\n\n.*', '\1')
            .regexp_replace('{{ control_token() }}', '', 'g'),
            _heard
        ) as _untagged
    from unreasoned
),

aloud as (
    select
        *,
        -- A chat template may open the reasoning itself, so that only its first words show what it is.
        parsed is null and regexp_matches(_untagged, '{{ thinking_aloud() }}')
            and not coalesce(starts_with(lower(ltrim(_untagged)), lower(cue) || ':'), false) as _thinks_aloud,
        _thinks_aloud or coalesce(contains(_tagged, 'think>'), false) as _has_reasoning,
        _untagged != _unreasoned as _has_tokens,
        if(_thinks_aloud, {{ conclusion('_untagged') }}, _untagged) as _aloud
    from untagged
),

said as (
    select *, {{ plain_punctuation('_aloud') }} as _said
    from aloud
)
{% endmacro %}


{# This private-use character, which is \x{E000} in a pattern, ends a text that the token limit cut. #}
{% macro cut_mark() %}chr(57344){% endmacro %}

{% macro reasoning_name() %}(?:\w+[:_])*(?:think|thinking|thoughts?|reasoning|analysis|reflection|scratch_?pad){% endmacro %}

{# gpt-oss writes in channels, whose names run into the text where a server has dropped the tokens around them. #}
{% macro reasoning_start() -%}
(?i:[<◁]\|?{{ reasoning_name() }}\|?[>▷]|<\|channel\|?>(?:analysis|thought|commentary))
{{- '' -}} |\[(?:THINK|THINKING|THOUGHT|REASONING)\]|^\s*(?:assistant)?analysis\p{Lu}|^\s*Thinking\.\.\.|<\|inner_prefix\|>
{%- endmacro %}

{% macro reasoning_end() -%}
(?i:[<◁]\|?(?:/|end_){{ reasoning_name() }}\|?[>▷]|<\|{{ reasoning_name() }}_end\|>|<channel\|>|<\|channel\|>final)
{{- '' -}} |\[/(?:THINK|THINKING|THOUGHT|REASONING)\]|assistantfinal|\[BEGIN FINAL RESPONSE\]|#+ Final Response|Here is my response:
{{- '' -}} |\.\.\.done thinking\.|<\|inner_suffix\|>
{%- endmacro %}

{% macro control_token() -%}
(?:<[|｜][^<>\s]*(?:>|$)|<\w+\|>|</?(?:s|[be]os|pad|unk|mask|sep|cls|answer|output|response|(?:\w+[:_])+\w+|unused\d+)>
{{- '' -}} |<</?SYS>>|\[/?(?:INST|[BE]OS|PAD|UNK|MASK|SEP|CLS|TOOL_CALLS|END FINAL RESPONSE)\]|\[\|\w+\|\])
{%- endmacro %}

{% macro turn_end() -%}
(?i:[<\[][|｜]?[\w▁:]*(?:end|eo[stm]|im_start|start_header|start_of_turn|turn\||user|return)[\w▁|｜]*[|｜_▁][\w▁|｜]*[>\]])
{{- '' -}} |</(?:s|answer|output|response)>|<eos>|<turn\|>|<start_of_turn>|<\|im_start\|>|\[(?:INST|EOS|SEP)\]
{%- endmacro %}

{% macro thinking_aloud() -%}
(?i)^\s*(?:thought\n)?(?:{{ asides() }}[,.!，]*\s*)*(?:let(?:[''’]s| me| us) (?:see|think|tackle|figure|break|start|try|analy[sz]e)
{{- '' -}} |the user (?:is|has|wants|asks|asked|gave|needs|provided|says)|(?:i|we) (?:was|am|are|were) given|the task is
{{- '' -}} |(?:i|we) (?:need|have) to (?:pick|choose|select|give|generate|produce|output|provide|come up|find|list|name|rate|answer|respond)
{{- '' -}} |(?:okay|alright|hmm+), [^\s,]+(?:\.\s+\S|\x{E000})|用户(?:让|要|想|给)|[*#]+ ?(?:thinking|reasoning)\**\n
{{- '' -}} |[*#\s]*(?:thinking(?: process)?|thoughts?|reasoning|here(?: is|[''’]s) (?:my|a) th\w+ process)\**:)
{%- endmacro %}

{# Reasoning without marks ends at a label that begins a line, or in a last line of just what was asked for. #}
{% macro conclusion(text) %}
case
    when regexp_matches({{ text }}, '(?i)\n[*_# ]*(?:final )?{{ answer_label() }}[*_ ]*:')
        then regexp_extract({{ text }}, '(?is)^.*\n[*_# ]*(?:final )?({{ answer_label() }}[*_ ]*:.*)', 1)
    when finish_reason = 'stop' and len(string_split(regexp_extract({{ text }}, '\n(.+)\s*$', 1), ',')) = n_asked
        then regexp_extract({{ text }}, '\n(.+)\s*$', 1)
    else ''
end
{% endmacro %}
