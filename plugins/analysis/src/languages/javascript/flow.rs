use super::JavaScript;
use crate::flow::Flow;

impl Flow for JavaScript {}
