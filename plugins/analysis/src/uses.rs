pub trait Uses {}
