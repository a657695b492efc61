site_name: meanfold
site_description: Target encoding that is leak-free by default
use_directory_urls: false # so that site/index.html opens without a server
docs_dir: build/pages # which docs/gather.py fills

theme:
  font: false # no web fonts
  features: [content.code.copy, navigation.footer, navigation.indexes, toc.follow]
extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      pygments_lang_class: true # for site.css
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [dataclasses, docs/docstring_links.py] # in this order
            filters: ["!^_"]
            group_by_category: false
            line_length: 80
            members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/competitions.md
      - guides/forecasting.md
      - guides/fraud.md
      - guides/scorecard.md
      - guides/rates.md
      - guides/production.md
      - guides/engines.md
      - guides/command-line.md
      - reference/migrating.md
  - Choose what to encode:
      - reference/keys.md
      - reference/targets.md
      - reference/outputs.md
      - reference/search.md
      - reference/scorecards.md
      - reference/aggregator.md
      - reference/features.md
  - Avoid leaks:
      - reference/schemes.md
      - reference/time.md
  - Check an encoder:
      - reference/inspecting.md
      - reference/audit.md
      - reference/warnings.md
  - Run it in production:
      - reference/production.md
      - reference/export.md
      - reference/engines.md
      - reference/command-line.md
      - reference/other-tools.md
  - Look up a detail:
      - glossary.md
      - reference/formulas.md
      - reference/compatibility.md
      - reference/file-format.md
  - API:
      - api.md
      - api/target-encoder.md
      - api/search.md
      - api/aggregator.md
      - api/features.md
      - api/keys.md
      - api/schemes.md
      - api/validation.md
      - api/errors.md
      - api/extending.md
  - Examples:
      - examples/flights.py.md
      - examples/card_payments.py.md
      - examples/card_worker.py.md
  - Benchmarks: benchmarks.md
  - Contributing: contributing.md
  - Changelog: CHANGELOG.md
