//! Every scenario, on every backend.

macro_rules! conformance {
    ($($backend:ident),*) => {
        $(mod $backend {
            conformance! {
                $backend:
                the_example_runs_in_a_closed_set,
                the_decay_example_is_one_growing_conversation,
                odd_prompts_arrive_whole,
                provider_errors_are_told_apart,
                a_throttle_is_retried,
                a_timeout_leaves_no_survivor,
                the_users_provider_and_key_are_used,
                mcp_servers_work_over_each_transport,
                a_dead_mcp_server_stops_the_run,
                history_is_planted_or_refused,
                a_skill_is_invoked_in_the_agents_own_syntax_or_refused,
                doctor_shows_what_the_model_sees,
                the_sandbox_hides_the_machine
            }
        })*
    };
    ($backend:ident: $($scenario:ident),*) => {
        $(
            #[test]
            #[ignore = "needs the tools that tests/run installs"]
            fn $scenario() {
                crate::real::scenarios::$scenario(stringify!($backend));
            }
        )*
    };
}

conformance!(claude, codex, pi, hermes, opencode, gemini);
