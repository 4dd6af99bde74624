use super::Python;
use crate::contracts::Contracts;

impl Contracts for Python {}
