use super::JavaScript;
use crate::uses::Uses;

impl Uses for JavaScript {}
