project:
  type: website
  output-dir: _docs

format:
  html:
    theme:
      light: cosmo
      dark: darkly
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    grid:
      body-width: 1100px

website:
  title: hunsem
  navbar:
    search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Tutorials
        contents: tutorials/*.ipynb
      - section: Guide
        contents: guide/*.ipynb
      - section: Experiments
        contents: experiments/*.ipynb
      - section: Benchmarks
        contents: benchmarks/*.ipynb
      - section: Library
        contents: api/**
      - section: Tests
        contents: tests/*.ipynb
