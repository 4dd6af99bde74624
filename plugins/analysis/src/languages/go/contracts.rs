use super::Go;
use crate::contracts::Contracts;

impl Contracts for Go {}
