use super::Go;
use crate::uses::Uses;

impl Uses for Go {}
