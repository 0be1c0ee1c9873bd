project:
  output-dir: _docs

website:
  title: "hunsem"
  site-url: "/"
  description: "Hungarian attention losses and semantic parsers shared over many knowledge bases"
  repo-branch: main
  repo-url: ""
