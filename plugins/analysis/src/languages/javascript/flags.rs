use super::JavaScript;
use crate::flags::Flags;

impl Flags for JavaScript {}
