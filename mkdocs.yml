site_name: stablemean
site_description: The mean of high-dimensional data that has heavy tails and bad rows
theme:
  name: material
  font: false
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
            heading_level: 3
markdown_extensions:
  - pymdownx.superfences
  - tables
validation:
  anchors: warn
nav:
  - First run: index.md
  - Guides:
      - Tables: guides/tables.md
      - A/B tests: guides/experiments.md
      - Covariance and regression: guides/models.md
      - Screening embeddings: guides/embeddings.md
      - Federated averaging: guides/federated.md
      - The papers' algorithms: guides/research.md
  - Choosing a method: methods.md
  - How the default works: default.md
  - Large data: large-data.md
  - Reference:
      - Python: reference.md
      - The command: command.md
  - Benchmarks: benchmarks.md
  - Contributing: contributing.md
