# Cline's CLI. It reports no tokens, and does not start the MCP servers of a session.
command: cline --acp
install: npm install -g cline
version: 3.0.76
skills: .cline/skills
rules: AGENTS.md
reads: [.agents, .claude, .clinerules]

login:
  hint: run `cline auth`
  folders: {CLINE_DATA_DIR: .cline/data, CLINE_DIR: .cline}
  files: [.cline/data/settings/providers.json]
  # Over this protocol it ignores the provider that the user chose last, unless these variables name it.
  lookup:
    CLINE_PROVIDER: {file: .cline/data/settings/providers.json, key: lastUsedProvider}
    CLINE_MODEL: {file: .cline/data/settings/providers.json, key: "providers/${CLINE_PROVIDER}/settings/model"}
    CLINE_API_KEY: {file: .cline/data/settings/providers.json, key: "providers/${CLINE_PROVIDER}/settings/apiKey"}
  model: CLINE_MODEL

request_tokens: 3500
tools:
  skills: skill
  run_commands: shell
  read_files: read
  search_codebase: read
  editor: edit
  apply_patch: edit
  spawn_agent: note
  fetch_web_content: other
# It passes on a provider's message without the HTTP status.
errors:
  logged_out: (?i)(invalid|incorrect) (x-)?api.?key
  throttled: (?i)rate.?limit|too many requests|overloaded
  cut_off: maximum output token limit

setup:
  always:
    # Unless its sessions are local, it may hand them to a daemon that is already running.
    env: {CLINE_SESSION_BACKEND_MODE: local, CLINE_NO_AUTO_UPDATE: "1", CLINE_TELEMETRY_DISABLED: "1"}

rehearsal:
  setup:
    env: {CLINE_PROVIDER: openai-compatible, CLINE_API_KEY: "${KEY}"}
    files:
      .cline/data/settings/providers.json:
        version: 1
        providers:
          openai-compatible:
            settings: {provider: openai-compatible, apiKey: "${KEY}", model: "${MODEL}", baseUrl: "${URL}/v1"}
            updatedAt: "2026-01-01T00:00:00.000Z"
            tokenSource: manual
  calls:
    run: [run_commands, {commands: ["${COMMAND}"]}]
    load: [skills, {skill: "${SKILL}"}]
    read: [read_files, {files: [{path: "${FILE}"}]}]
    write: [editor, {path: "${FILE}", new_text: "${TEXT}"}]
