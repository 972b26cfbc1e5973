mod check; mod run; mod compare; mod decay; mod doctor; mod agent; mod attempt; mod events; mod rehearsal; mod store; mod backend; mod workspace; mod bundle; mod derived; mod diagnostic; mod digest; mod error; mod host; mod limits; mod mcp; mod pattern; mod process; mod redact; mod scratch; mod skill; mod spec; mod spend; mod stats; mod suite; mod text; mod transcript; mod yaml;
#[cfg(test)] mod testing;
fn main(){}
