# Installs get a box of their own, with only your registries
#
# Use it beside the presets npm, pnpm, yarn, pip, uv, cargo or go. The commands
# below then run as the tool `install`, which can download from those presets'
# registries with their logins. It has no model key, no token, no agent state and
# no other host. Commands that run your own code, such as `npm test`, `npx`,
# `uv run` and `cargo test`, stay with the task. It works only with `postern run`,
# and not with --tier vm.
environment:
  # This check would make every npx look like a download outside the tool.
  set: {npm_config_update_notifier: "false"}
tools:
  - name: install
    commands: [
      npm install, npm ci, npm update, npm uninstall, npm rebuild, npm dedupe, npm prune, npm link, npm audit fix,
      npm install-test, npm install-ci-test, npm init,

      pnpm install, pnpm add, pnpm update, pnpm remove, pnpm rebuild, pnpm dedupe, pnpm prune, pnpm link, pnpm fetch,
      pnpm deploy, pnpm approve-builds, pnpm install-test, pnpm create,

      yarn install, yarn add, yarn upgrade, yarn upgrade-interactive, yarn up, yarn remove, yarn rebuild, yarn dedupe,
      yarn workspaces focus, yarn global add, yarn global upgrade, yarn global remove, yarn create,

      pip install, pip download, pip wheel, pip lock,

      uv sync, uv add, uv remove, uv lock, uv export, uv tree, uv build, uv pip install, uv pip sync, uv pip compile,
      uv tool install, uv tool upgrade,

      cargo fetch, cargo add, cargo update, cargo vendor, cargo install, cargo build, cargo check, cargo clippy, cargo doc,
      cargo fix,

      go get, go install, go mod download, go mod tidy, go mod vendor, go work sync, go work vendor,
    ]
