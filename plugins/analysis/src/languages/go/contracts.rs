use super::Go;
use crate::contracts::{Conformance, Contracts};

impl Contracts for Go {
    fn conformance(&self) -> Conformance {
        Conformance::ByShape
    }
}
