//! Tasks: handing them out, reviewing them and landing them.

mod alerts;
mod crew;
mod landing;
mod obstacles;
mod queueing;
mod random;
mod review;

pub use self::crew::Crew;
