models:
  - name: responses
    description: One word of a trial's last attempt, under one reading.
    data_tests:
      - always:
          arguments: {holds: "not is_usable or response != '' and (paradigm != 'forced_choice' or candidate_position > 0)"}
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "{{ doc('run') }}"}
      - {name: candidate_group, description: "{{ doc('candidate_group') }}"}
      - {name: is_retest, description: "{{ doc('is_retest') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: reading, description: "{{ doc('reading') }}"}
      - {name: position, description: "Its place in the answer, from 1."}
      - {name: response, description: "{{ doc('response') }}"}
      - {name: candidate_position, description: "{{ doc('candidate_position') }}"}
      - {name: is_usable, description: "Whether its reading accepts it."}
      - name: is_counted
        description: >-
          Whether `counts.n` counts it: it is usable, under the reading that `count_with` names, not of a retest, and of
          a paradigm whose responses `counts` holds.
      - {name: repair, description: "{{ doc('repair') }}"}
      - name: reject_reason
        description: >-
          Why it does not count: it is the `cue`, `not_a_candidate`, `out_of_scale`, a `repeat`, `cut_off` by the token
          limit, `prose`, an `echo` of the prompt, a `refusal`, a `placeholder`, `too_long`, a `non_answer` that the
          study names, an option in an `undecided` answer, or a `skipped_repair`.
