models:
  - name: text_checks
    description: A text as one model read it, with what the model generated.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: strategy, description: "{{ doc('strategy') }}"}
      - {name: item, description: "{{ doc('item') }}"}
      - {name: n_tokens, description: "The text's tokens, before any cut."}
      - {name: output, description: "The generated text, under the strategy `generated`."}
      - {name: output_ids, description: "Its token ids."}
      - {name: is_empty, description: "Whether the text is blank. Such a text is left out."}
      - {name: is_duplicate, description: "Whether another item has the same text and instruction."}
      - {name: is_cut, description: "Whether it was cut to the model's length."}
      - {name: is_short, description: "Whether the answer ended before the window was full."}
