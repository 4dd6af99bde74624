use super::Python;
use crate::surface::Surface;

impl Surface for Python {}
