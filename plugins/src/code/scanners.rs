//! Plugins that judge each file by itself: for risky code, for barriers, and for untranslated text.

mod views;

// The plugins, in the order in which their hooks run.
pub mod i18n;
pub mod accessibility;
pub mod hotspots;
