//! Plugins that judge each file by itself: for risky code, for barriers, and for untranslated text.

mod accessibility;
mod hotspots;
mod i18n;
mod views;

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<i18n::I18nExtractor>(),
        PluginDefinition::of::<accessibility::AccessibilityAuditor>(),
        PluginDefinition::of::<hotspots::HotspotScanner>(),
    ]
}
