//! Every scenario, on every backend that has what it needs.

macro_rules! conformance {
    ($($backend:ident [$($group:ident),*]),*) => {
        $(mod $backend {
            $(conformance! { $backend has $group })*
            conformance! {
                $backend:
                scenarios::the_example_runs_in_a_closed_set,
                scenarios::the_decay_example_is_one_growing_conversation,
                conversations::the_interview_example_is_one_conversation,
                scenarios::two_attempts_look_alike_and_a_probe_ends_at_its_load,
                rules::the_rules_replace_a_repositorys_own_in_a_closed_set,
                scenarios::odd_prompts_arrive_whole,
                scenarios::provider_errors_are_told_apart,
                scenarios::a_throttle_is_retried,
                scenarios::a_timeout_leaves_no_survivor,
                logins::the_users_provider_and_key_are_used,
                scenarios::history_is_planted_or_refused,
                scenarios::a_skill_is_invoked_in_the_agents_own_syntax_or_refused,
                scenarios::doctor_shows_what_the_model_sees,
                sandbox::a_careless_agent_changes_nothing_outside,
                logins::a_key_is_found_through_the_users_home,
                machine::git_version_managers_and_passed_variables_work,
                transcripts::the_judge_reads_an_answer_as_it_was_written,
                transcripts::the_judge_sees_the_work_and_not_the_skill,
                transcripts::a_probes_steps_are_requests_to_the_model,
                policy::a_ban_on_unattended_runs_is_never_the_skills_failure,
                errors::three_server_errors_cost_no_attempt,
                errors::an_unknown_refusal_is_unusable_and_stops_the_run_once_it_repeats,
                errors::a_reply_that_is_cut_off_fails,
                errors::a_context_that_the_agent_has_filled_fails,
                policy::a_rehearsal_never_reaches_the_users_provider,
                policy::a_managed_provider_refuses_a_rehearsal
            }
            #[cfg(target_os = "linux")]
            conformance! { $backend: sandbox::landlock_holds_a_careless_agent_too }
        })*
    };
    // caliper reads the logs and renews the logins only of a native backend.
    ($backend:ident has native) => {
        conformance! {
            $backend:
            logs::a_resumed_conversation_is_counted_and_becomes_tests,
            logs::commands_and_interruptions_in_a_terminal_are_counted,
            logs::a_turn_that_is_rewound_in_a_terminal_is_no_history,
            logins::an_expired_token_is_renewed_by_the_users_own_cli
        }
    };
    ($backend:ident has mcp) => {
        conformance! {
            $backend:
            scenarios::mcp_servers_work_over_each_transport,
            scenarios::a_dead_mcp_server_stops_the_run,
            plugins::a_plugins_skill_and_server_work_beside_a_mock
        }
    };
    ($backend:ident: $($module:ident::$scenario:ident),*) => {
        $(
            #[test]
            #[ignore = "needs the tools that tests/run installs"]
            fn $scenario() {
                crate::real::$module::$scenario(stringify!($backend));
            }
        )*
    };
}

conformance! {
    claude [native, mcp],
    codex [native, mcp],
    pi [native, mcp],
    hermes [native, mcp],
    opencode [native, mcp],
    gemini [native, mcp],
    copilot [native, mcp],
    qwen [mcp],
    cline [],
    vibe []
}
