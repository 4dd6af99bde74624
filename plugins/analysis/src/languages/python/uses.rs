use super::Python;
use crate::uses::Uses;

impl Uses for Python {}
