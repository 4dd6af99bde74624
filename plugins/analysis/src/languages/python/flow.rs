use super::Python;
use crate::flow::Flow;

impl Flow for Python {}
