site_name: shrinkage
site_description: Readable, certified linear and additive models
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
  - Start:
      - index.md
      - command-line.md
      - coming-from.md
  - Bring the data:
      - files.md
      - tables.md
      - large-data.md
  - Fit a model:
      - families.md
      - additive.md
      - linear.md
      - choosing.md
      - feature-selection.md
  - Read and deliver it:
      - report.md
      - effects.md
      - inference.md
      - diagnosis.md
  - Learn:
      - overfitting.md
      - textbook.md
      - bayesian.md
  - Reference:
      - maths.md
      - performance.md
      - limits.md
      - model-file.md
      - design.md
      - reference.md
