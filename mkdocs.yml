site_name: shiftlab
site_description: Learning under dataset shift, in JAX
strict: true
use_directory_urls: false  # so that site/index.html also opens without a server
hooks: [scripts/reference.py]
watch: [shiftlab]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site fetches nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra_css: [style.css]

markdown_extensions:
  - attr_list
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search:
      separator: '[\s,:!=\[\]()"/]+|\.(?!\d)'  # "kmm" finds sl.weights.kmm, and "8.17" stays whole
  - autorefs:
      link_titles: false
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [scripts/reference.py:Docstrings]
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            inherited_members: true
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Start:
      - Home: index.md
      - choosing.md
      - your-data.md
      - objectives.md
      - Your own experiment: experiments.md
      - migrating.md
  - Methods:
      - Two tables: [diagnose.md, tables.md, scikit-learn.md, saving.md]
      - Covariate shift: [estimate.md, weights.md, models.md, selection.md, risk.md]
      - Other shifts:
          - kinds-of-shift.md
          - detect.md
          - labels.md
          - selection-bias.md
          - domain-shift.md
          - mixtures.md
          - bayes.md
      - Choosing and hardening: [active.md, robust.md]
      - Computing: [numerics.md, scale.md, devices.md]
  - The book: [book-map.md, results.md, large-tables.md]
  - Speed: [benchmarks.md, speed.md]
  - Reference: [Overview: reference.md]  # scripts/reference.py adds the generated pages
