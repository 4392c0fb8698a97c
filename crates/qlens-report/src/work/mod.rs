//! Work as a whole: an array, a chain or a run, how far it is, and when it is done.

mod finish;
mod index;
mod pace;
mod rows;
mod runs;
mod summary;
mod tally;

pub(crate) use index::{WorkIndex, lead_of};
pub use rows::WorkRow;
pub(crate) use rows::rank;
pub use summary::{Step, Work};
pub use tally::Tally;
