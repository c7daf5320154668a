site_name: shrinkage
site_description: Fast, certified ridge, lasso and elastic net
use_directory_urls: false  # So that site/index.html can be read without a server.
theme:
  name: readthedocs
  highlightjs: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            filters: ["!^_"]

nav:
  - index.md
  - Use:
      - command-line.md
      - additive.md
      - files.md
      - tables.md
      - families.md
      - penalties.md
      - choosing.md
      - report.md
      - effects.md
      - polynomials.md
      - large-data.md
      - coming-from.md
  - Understand a model:
      - overfitting.md
      - diagnosis.md
      - inference.md
      - feature-selection.md
      - bayesian.md
      - solvers.md
  - Reference:
      - maths.md
      - design.md
      - performance.md
      - limits.md
      - combinations.md
      - model-file.md
      - reference.md
