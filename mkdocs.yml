site_name: wireless-jax
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
hooks: [docs/hooks.py]
exclude_docs: |
  /*.py
  __pycache__/
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: __all__
            separate_signature: true
            show_bases: false
            show_source: false
            docstring_options: {warn_missing_types: false}
nav:
  - Start: index.md
  - Terms: glossary.md
  - Tutorials: [tutorials/first-sweep.md, tutorials/own-idea.md, tutorials/uplink.md, tutorials/theorem.md, tutorials/captures.md]
  - Sweeps and reports: [sweeps.md, figures.md, parts.md, speed.md, published.md]
  - Federated learning: [fl.md, fl-radio.md, fl-paper.md]
  - CREWS: [crews.md, captures.md, deployment.md, crews-paper.md]
  - Bounds: [bounds.md, fl-bound-proof.md, crews-bound-proof.md]
  - Reference: [reference.md, Commands and flags: commands.md, signatures.md, formats.md, changelog.md]
  - The scripts' results: [benchmarks/README.md, experiments/fl/README.md, experiments/crews/README.md]
