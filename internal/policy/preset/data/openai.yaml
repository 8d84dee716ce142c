# The OpenAI API, with your OPENAI_API_KEY kept outside the box
#
# Chat Completions, Responses, embeddings and model lists only, without hosted tools.
credentials:
  - {env: OPENAI_API_KEY, from: {env: OPENAI_API_KEY}, hosts: [api.openai.com], optional: true}
models:
  endpoints:
    - {host: api.openai.com, api: openai}
