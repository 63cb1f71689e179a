# The conda package. tools/package installs into "files", and appends the pinned requirements.
package:
  name: trainer
  version: ${{ env.get("TRAINER_VERSION") }}
source:
  path: files
  use_gitignore: false
build:
  string: ${{ env.get("TRAINER_BUILD") }}
  script: cp -a bin include lib share "$PREFIX"
about:
  summary: A training framework for C++, with models, losses, datasets and trainers as plugins
requirements:
  run:
