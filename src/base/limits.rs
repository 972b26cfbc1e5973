//! The stated limits. Each is checked before the work that it bounds.

pub const MIB: u64 = 1 << 20;

/// The size of a spec, or of any other text file that a user writes for caliper.
pub const TEXT_FILE_BYTES: u64 = 8 * MIB;
pub const TASKS: usize = 10_000;
pub const ATTEMPTS: u32 = 1_000;
pub const WORKERS: u32 = 1_000;
pub const TURNS: u32 = 200;
pub const FILL_TOKENS: u32 = 2_000_000;
pub const TIMEOUT_SECONDS: u32 = 7 * 24 * 3600;
/// The number of files in one skill, one plugin or one `files:` entry.
pub const BUNDLE_FILES: usize = 10_000;
pub const BUNDLE_BYTES: u64 = 200 * MIB;
pub const TURN_OUTPUT_BYTES: u64 = 64 * MIB;
/// What is saved of one attempt's transcript and answer, or of one turn of `decay`.
pub const TRANSCRIPT_BYTES: usize = 2 * MIB as usize;
/// The size of an HTML report.
pub const PAGE_BYTES: usize = 25 * MIB as usize;
/// The length of one line in an agent's own log. A longer one is skipped.
pub const LOG_LINE_BYTES: u64 = 16 * MIB;
pub const RESULTS_FILE_BYTES: u64 = 2048 * MIB;
/// The size of one file that an attempt made, or of the text of one document.
pub const KEPT_FILE_BYTES: u64 = 20 * MIB;
/// The memory for reading one document.
pub const DOCUMENT_MEMORY_BYTES: u64 = 512 * MIB;
pub const DOCUMENT_SECONDS: u64 = 20;
/// The number of files that are kept from one attempt.
pub const KEPT_FILES: usize = 200;
pub const KEPT_ATTEMPT_BYTES: u64 = 50 * MIB;
/// The size of the kept files inside one results file.
pub const CARRIED_BYTES: u64 = 512 * MIB;
/// All the text that a judge is shown of one attempt. It fits a context of 128,000 tokens.
pub const EVIDENCE_BYTES: usize = 240_000;
/// The number of images that a judge is sent. Their sizes are limited too, since providers refuse large ones.
pub const IMAGES: usize = 10;
pub const IMAGE_BYTES: u64 = 3 * MIB;
pub const ALL_IMAGES_BYTES: u64 = 12 * MIB;
/// The longest side of an image for a judge. Claude Code shrinks a larger image.
pub const IMAGE_PIXELS_PER_SIDE: u32 = 2_000;
/// What is searched for credentials inside one zip, gzip or Office file.
pub const UNPACKED_BYTES: u64 = 100 * MIB;
/// How much of the start of a skill's or a task's file is read to learn the credentials in it.
pub const SCANNED_FILE_BYTES: usize = 1 << 20;
