# The Anthropic API, with your ANTHROPIC_API_KEY kept outside the box
#
# Messages, token counts and model lists only, without hosted tools.
credentials:
  - {env: ANTHROPIC_API_KEY, from: {env: ANTHROPIC_API_KEY}, hosts: [api.anthropic.com], optional: true}
models:
  endpoints:
    - {host: api.anthropic.com, api: anthropic}
