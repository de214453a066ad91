site_name: ftrnn
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_", "!^from_stored$"]
nav:
  - index.md
  - tutorial.md
  - Fleets: [commands.md, logs.md, fleets.md, physics.md, service.md, deployment.md, cluster.md]
  - Control: [explaining.md, planning.md, policy.md]
  - Graphs: [graphs.md, pymc.md, mathematics.md]
  - Symbol sequences: [sequences.md, sequences-theory.md]
  - Evidence: [benchmarks.md, benchmarks-service.md, benchmarks-speed.md, benchmarks-control.md, benchmarks-physics.md, benchmarks-sequences.md, papers.md, limits.md]
  - Reference:
      - glossary.md
      - format.md
      - maintainers.md
      - reference/fleets.md
      - reference/data.md
      - reference/graphs.md
      - reference/sequences.md
