use super::Python;
use crate::flags::Flags;

impl Flags for Python {}
