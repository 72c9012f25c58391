models:
  - name: compliance
    description: A model in a paradigm that generates text.
    data_tests:
      - always:
          arguments: {holds: "final_compliance between 0 and 1 and attempts >= trials"}
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trials, description: "{{ doc('trials') }}"}
      - {name: attempts, description: "Answers generated for them."}
      - {name: initial_compliance, description: "The share of trials compliant at first, strictly. Null if imported."}
      - {name: final_compliance, description: "The same after asking again."}
      - {name: repaired_compliance, description: "The final share under the repaired reading."}
      - {name: forced_share, description: "The share of trials whose last attempt was forced to comply, by `constrain`."}

unit_tests:
  - name: retests_are_left_out_and_imports_have_no_first_attempt
    model: compliance
    given:
      - input: ref('trials')
        rows:
          - {study: s, model: run, paradigm: forced_choice, condition: c, is_retest: false, is_initially_compliant: false, is_compliant: true}
          - {study: s, model: run, paradigm: forced_choice, condition: c, is_retest: false, is_initially_compliant: true, is_compliant: true}
          - {study: s, model: run, paradigm: forced_choice, condition: c, is_retest: true, is_initially_compliant: false, is_compliant: false}
          - {study: s, model: imported, paradigm: forced_choice, condition: c, is_retest: false, is_compliant: false}
      - input: source('raw', 'paradigms')
        rows:
          - {study: s, model: run, paradigm: forced_choice, condition: c, is_text: true}
          - {study: s, model: imported, paradigm: forced_choice, condition: c, is_text: true}
    expect:
      rows:
        - {model: run, trials: 2, initial_compliance: 0.5, final_compliance: 1}
        - {model: imported, trials: 1, initial_compliance: null, final_compliance: 0}
