use super::JavaScript;
use crate::contracts::Contracts;

impl Contracts for JavaScript {}
