# Qwen Code.
command: qwen --acp --approval-mode yolo
install: npm install -g @qwen-code/qwen-code
version: 0.24.4
skills: .qwen/skills
rules: QWEN.md
reads: [.agents, AGENTS.md]
managed: [/etc/qwen-code, /Library/Application Support/QwenCode]

login:
  hint: run `qwen` and use /auth, or set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL
  folders: {QWEN_HOME: .qwen}
  dotenv: [.qwen/.env, .env]
  lookup:
    QWEN_AUTH_TYPE: {file: .qwen/settings.json, key: security/auth/selectedType, default: openai}
  variables: ["${QWEN_AUTH_TYPE}_API_KEY", "${QWEN_AUTH_TYPE}_BASE_URL", "${QWEN_AUTH_TYPE}_MODEL"]
  settings:
    .qwen/settings.json: [security/auth, model, modelProviders, env]

tokens: {per: request, input_includes_cached: true}
request_tokens: 16000
invoke: /
transports: [stdio, http, sse]
marks_failed_commands: true
tools:
  skill: skill
  run_shell_command: shell
  read_file: read
  glob: read
  grep_search: read
  write_file: write
  edit: edit
  notebook_edit: edit
  web_fetch: other
errors:
  dead_server: MCP server\(s\) failed to start

setup:
  always:
    env: {QWEN_CODE_NO_RELAUNCH: "true", QWEN_CODE_SUPPRESS_YOLO_WARNING: "1"}
    files:
      .qwen/settings.json:
        general: {enableAutoUpdate: false}
        privacy: {usageStatisticsEnabled: false}
        skills: {disabledLevels: [bundled]}
        # Each of these makes requests of its own, whose tokens it does not report.
        ui: {enableFollowupSuggestions: false}
        memory: {enableManagedAutoMemory: false, enableManagedAutoDream: false, enableAutoSkill: false}
        # Nobody is there to answer a question, or to wait for a scheduled prompt. Subagents work in the background,
        # and their calls are not reported.
        tools:
          disabled: [agent, list_agents, send_message, ask_user_question, enter_plan_mode, exit_plan_mode, cron_create,
            cron_delete, cron_list, loop_wakeup]
  model:
    args: ["--model=${MODEL}"]
  mcp:
    # By default it asks its model without waiting for a server that is slow to start.
    env: {QWEN_CODE_LEGACY_MCP_BLOCKING: "1"}
    # Otherwise the model has to search for a server's tools, and their calls are reported as those of `tool_call`.
    files:
      .qwen/settings.json: {tools: {toolSearch: {enabled: false}}}
  judge:
    args: [--system-prompt, You assess the work of AI agents.]
    files:
      .qwen/settings.json:
        model: {skipStartupContext: true}
        tools:
          disabled: [agent, ask_user_question, cron_create, cron_delete, cron_list, edit, enter_plan_mode, enter_worktree,
            exit_plan_mode, exit_worktree, get_goal, glob, grep_search, list_agents, loop_wakeup, monitor, notebook_edit,
            read_file, read_mcp_resource, record_artifact, report_findings, run_shell_command, send_message, skill, task_stop,
            tool_call, tool_search, update_goal, web_fetch, write_file, zoom_image]

rehearsal:
  setup:
    args: [--auth-type=openai]
    env: {OPENAI_BASE_URL: "${URL}/v1", OPENAI_API_KEY: "${KEY}", OPENAI_MODEL: "${MODEL}"}
    files:
      .qwen/settings.json: {model: {generationConfig: {maxRetries: 0}}}
  calls:
    run: [run_shell_command, {command: "${COMMAND}"}]
    load: [skill, {skill: "${SKILL}"}]
    read: [read_file, {file_path: "${FILE}"}]
    write: [write_file, {file_path: "${FILE}", content: "${TEXT}"}]
