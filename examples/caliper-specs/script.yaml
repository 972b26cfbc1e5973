agent:
  - when: haiku
    steps:
      - load: caliper-specs
      - run: caliper init haiku
      - run: |
          cat > haiku.eval.yaml <<'END'
          skills: [./haiku]
          tasks:
            - name: Three lines
              prompt: Write me a short poem about rain.
              activates: [haiku]
              expect: It has three lines, of five, seven and five syllables.
            - name: Prose stays prose
              prompt: Explain why it rains.
              activates: []
          END
          caliper validate --strict haiku.eval.yaml
      - say: The spec validates. Shall I run it for real?
  - steps: [say: "Use pytest -k NAME."]
