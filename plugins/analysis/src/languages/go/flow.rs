use super::Go;
use crate::flow::Flow;

impl Flow for Go {}
