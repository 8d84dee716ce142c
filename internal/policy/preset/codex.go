package preset

import "github.com/postern/postern/internal/policy"

// codexSettings switch off what the preset would refuse. They are the user's to change afterwards.
const codexSettings = `web_search = "disabled"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
image_generation = false
plugins = false
apps = false
`

// codexProvider makes Codex take its key from the environment. Otherwise only
// `codex exec` does, and the terminal interface asks for a login.
const codexProvider = `model_provider = "postern"

[model_providers.postern]
name = "OpenAI"
base_url = "https://api.openai.com/v1"
env_key = "CODEX_API_KEY"
`

func configureCodex(p *policy.Policy) {
	p.HomeFiles = map[string][]byte{".codex/config.toml": []byte(codexSettings)}
	for i := range p.Credentials {
		p.Credentials[i].SystemFiles = map[string][]byte{"/etc/codex/config.toml": []byte(codexProvider)}
	}
}
