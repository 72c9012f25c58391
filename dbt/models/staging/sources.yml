sources:
  - name: raw
    description: The raw data that `semlake build` or `semlake dbt prepare` took from a lake. lake/schemas/raw.py has their columns.
    tables:
      - {name: attempts, description: One answer as generated or imported.}
      - {name: offers, description: One scored-choice trial.}
      - {name: log_probabilities, description: "A word after a cue's frame, before centring."}
      - {name: items, description: A labelled text.}
      - {name: encodings, description: A text as one model read it.}
      - {name: studies, description: A study and its `count_with`.}
      - {name: paradigms, description: The table `paradigms`.}
      - {name: prompts, description: The table `prompts`.}
      - {name: option_scores, description: A trial that was read as probabilities.}
