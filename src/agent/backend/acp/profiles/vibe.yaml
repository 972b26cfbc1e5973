# Mistral Vibe. Its model reaches MCP servers only through code that it writes, so a check could not see those calls.
command: vibe-acp
install: uv tool install mistral-vibe
version: 3.0.2
skills: .vibe/skills
rules: AGENTS.md
reads: [.agents]

login:
  hint: run `vibe --setup`, or set MISTRAL_API_KEY
  folders: {VIBE_HOME: .vibe}
  dotenv: [.vibe/.env]
  lookup:
    MISTRAL_API_KEY: {keyring: ai.mistral.vibe}
  variables: [VIBE_ACTIVE_MODEL, VIBE_PROVIDERS, VIBE_MODELS]
  settings:
    .vibe/config.toml: [active_model, providers, models, enable_system_trust_store]

tokens: {per: session, input_includes_cached: true}
cost: true
request_tokens: 8500
invoke: /
tools:
  skill: skill
  bash: shell
  read_file: read
  write_file: write
  edit: edit
  todo: note
errors:
  logged_out: Invalid API key|credential was rejected|Missing \w+ environment variable|Missing API key
  throttled: Rate limit exceeded

setup:
  always:
    files:
      .vibe/config.toml:
        enable_telemetry: false
        enable_update_checks: false
        enable_auto_update: false
        enable_connectors: false
        # Nobody is there to wait for a scheduled prompt, or for a subagent that works in the background.
        disabled_tools: [cron]
        enable_subagents: false
        # A title is a request of its own, whose tokens it does not report.
        session_logging: {generate_titles: false}
      # It reads the rules only of a folder that the user trusts.
      .vibe/trusted_folders.toml: {trusted: ["${WORKDIR}"]}
  judge:
    files:
      .vibe/config.toml: {disabled_tools: ["*"], default_agent: ask}

rehearsal:
  setup:
    env: {SCRIPTED_API_KEY: "${KEY}"}
    files:
      .vibe/config.toml:
        active_model: ${MODEL}
        api_retry_max_elapsed_time: 0
        providers: [{name: scripted, api_base: "${URL}/v1", api_key_env_var: SCRIPTED_API_KEY, api_style: openai, backend: generic}]
        models: [{name: "${MODEL}", alias: "${MODEL}", provider: scripted, input_price: 3, output_price: 15}]
  calls:
    run: [bash, {command: "${COMMAND}"}]
    load: [skill, {name: "${SKILL}"}]
    read: [read_file, {path: "${FILE}"}]
    write: [write_file, {path: "${FILE}", content: "${TEXT}"}]
