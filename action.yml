name: convctl
description: Checks every conversion config against its CRD or XRD, and what a pull request would break.
inputs:
  paths:
    description: The files and directories to lint, one on each line.
    default: .
  exclude:
    description: Globs to pass over, one on each line.
    default: ""
  fail-on:
    description: What fails the lint. One of none, warn and loss.
    default: loss
  base:
    description: The revision to compare with. If it is empty, nothing is compared.
    default: ${{ github.event.pull_request.base.sha }}
  allow:
    description: The breaking changes to accept, as CLASS or CLASS:PATH, one on each line.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      # Inputs reach the script as variables, so that no text of theirs is run.
      env:
        PATHS: ${{ inputs.paths }}
        EXCLUDE: ${{ inputs.exclude }}
        FAIL_ON: ${{ inputs.fail-on }}
        BASE: ${{ inputs.base }}
        ALLOW: ${{ inputs.allow }}
      run: |
        mapfile -t paths < <(grep . <<<"$PATHS")
        mapfile -t exclude < <(grep . <<<"$EXCLUDE")
        mapfile -t allow < <(grep . <<<"$ALLOW")
        convctl=$GITHUB_ACTION_PATH/convctl/run status=0
        "$convctl" lint -o github "--fail-on=$FAIL_ON" "${exclude[@]/#/--exclude=}" -- "${paths[@]}" || status=$?
        if [[ $BASE ]]; then
          git rev-parse --verify --quiet --end-of-options "$BASE^{tree}" >/dev/null || {
            git fetch --no-tags --depth=1 --end-of-options origin "$BASE"
            BASE=FETCH_HEAD
          }
          "$convctl" compat -o github "--base=$BASE" "${exclude[@]/#/--exclude=}" "${allow[@]/#/--allow=}" || status=$?
        fi
        exit "$status"
