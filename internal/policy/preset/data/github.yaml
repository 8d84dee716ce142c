# GitHub over HTTPS: git, the API, archives, raw files and release downloads
#
# Anyone can own a repository there, so a task that brings its own token can
# upload what it reads. For git over ssh, add github.com:22.
network:
  allow:
    - github.com
    - api.github.com
    - codeload.github.com
    - raw.githubusercontent.com
    - objects.githubusercontent.com
    - release-assets.githubusercontent.com
