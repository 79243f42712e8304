name: hubconv
description: Convert checkpoints, prove that they compute the same, and publish them on the Hugging Face Hub.
branding:
  icon: upload-cloud
  color: yellow

inputs:
  recipe:
    description: For one model, the kind of checkpoint.
    default: auto
  repo:
    description: For one model, its repository on the Hub, as namespace/name.
  from:
    description: For one model, the checkpoint's path or address. Several pieces take a line each.
  license:
    description: For one model, its licence, such as apache-2.0.
  revision:
    description: For one model, the branch to commit to.
  tag:
    description: For one model, a tag for the release.
  commit-message:
    description: For one model, the commit's message.
  manifest:
    description: The path of a manifest, in place of repo.
  only:
    description: For a manifest, the one entry to run, as REPO or REPO@REVISION.
  plan:
    description: For a manifest, true publishes nothing and sets the output matrix.
    default: "false"
  options:
    description: Further options of hubconv publish or hubconv mirror. Quotes work as in a shell; nothing is expanded.
  dry-run:
    description: With true, convert and verify, and push nothing.
    default: "false"
  tf:
    description: With true, install TensorFlow, which verifies TF Hub modules and SavedModels.
    default: "false"
  token:
    description: A Hub token that can write, from a secret. Without it, trusted publishing is used.

outputs:
  changed:
    description: true if a commit was made, on a branch or in a pull request; otherwise false.
    value: ${{ steps.run.outputs.changed }}
  commit:
    description: For one model, the commit that holds the release.
    value: ${{ steps.run.outputs.commit }}
  url:
    description: For one model, the address of the pull request, or else of the repository.
    value: ${{ steps.run.outputs.url }}
  folder:
    description: For one model, the release folder.
    value: ${{ steps.run.outputs.folder }}
  checksums:
    description: For one model, the path of that folder's SHA256SUMS.
    value: ${{ steps.run.outputs.checksums }}
  models:
    description: A JSON list with the name, status, commit and url of each model.
    value: ${{ steps.run.outputs.models }}
  matrix:
    description: For a plan, the entries that are out of date, as a matrix of repo and revision.
    value: ${{ steps.run.outputs.matrix }}
  count:
    description: For a plan, the number of entries in the matrix. GitHub refuses an empty one.
    value: ${{ steps.run.outputs.count }}

runs:
  using: composite
  steps:
    - id: uv
      uses: astral-sh/setup-uv@ae62891fec2bb8e7d6c99fc78c9fec3a63790f8d # v10.0.0
      with:
        version: 0.14.0
        working-directory: ${{ github.action_path }}
        enable-cache: false
        add-problem-matchers: false

    - id: install
      name: Install hubconv
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        VENV: ${{ runner.temp }}/hubconv-venv
        PACKAGE: ${{ inputs.tf == 'true' && '.[tf]' || '.' }}
      run: |
        uv venv --no-project --python 3.14 --allow-existing "$VENV"
        uv pip install --python "$VENV" --no-cache --torch-backend cpu --constraints constraints.txt "$PACKAGE"

    - id: run
      name: Run hubconv
      shell: bash
      env:
        VENV: ${{ runner.temp }}/hubconv-venv
        PYTHONSAFEPATH: "1" # no file in the workspace is imported
        INPUT_RECIPE: ${{ inputs.recipe }}
        INPUT_REPO: ${{ inputs.repo }}
        INPUT_FROM: ${{ inputs.from }}
        INPUT_LICENSE: ${{ inputs.license }}
        INPUT_REVISION: ${{ inputs.revision }}
        INPUT_TAG: ${{ inputs.tag }}
        INPUT_COMMIT_MESSAGE: ${{ inputs.commit-message }}
        INPUT_MANIFEST: ${{ inputs.manifest }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_PLAN: ${{ inputs.plan }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_DRY_RUN: ${{ inputs.dry-run }}
        INPUT_TF: ${{ inputs.tf }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: '"$VENV/bin/python" -m hubconv.cli.action'
