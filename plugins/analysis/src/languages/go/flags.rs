use super::Go;
use crate::flags::Flags;

impl Flags for Go {}
