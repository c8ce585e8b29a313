//! Finds the function that an unknown name stands for.
//!
//! Names of functions are short and alike, so the nearest one often computes something else: `mad` is
//! no `max`, and `gmean` no `mean`. A name is suggested only for another tool's name for the same
//! function, or for a slip of the keyboard.

/// Each of joinflow's names is listed with the names that other tools give the same function.
const OTHER_NAMES: [(&str, &[&str]); 13] = [
    ("avg", &["average", "favg"]),
    ("sum", &["total", "fsum", "kahan_sum"]),
    ("min", &["minimum"]),
    ("max", &["maximum"]),
    ("stddev_samp", &["stdev", "stdevs", "stdev_samp", "stddev_sample"]),
    ("stddev_pop", &["stdevp", "stddevp", "stdev_pop"]),
    ("var_samp", &["var", "variance_samp"]),
    ("var_pop", &["varp", "variancep", "variance_pop"]),
    ("corr", &["correl", "correlation"]),
    ("covar_samp", &["cov", "covariance"]),
    ("quantile_cont", &["percentile"]),
    ("quantile", &["approx_quantile", "approx_percentile"]),
    ("count_if", &["countif"]),
];

/// From this length on, one wrong or extra letter is unlikely to make another function's name.
const LONG_NAME: usize = 6;

pub fn meant<'a>(typed: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let other = OTHER_NAMES.iter().find(|(_, others)| others.contains(&typed));
    other.map(|(own, _)| *own).or_else(|| known.find(|name| is_slip(typed, name)))
}

/// Whether `typed` is `name` with one slip, apart from underscores. In a short name, only a letter that
/// was dropped, doubled or swapped with its neighbour counts.
fn is_slip(typed: &str, name: &str) -> bool {
    let [typed, name] = [typed, name].map(|text| text.replace('_', ""));
    if typed.len().abs_diff(name.len()) > 1 || strsim::osa_distance(&typed, &name) > 1 {
        return false;
    }
    let letters = |text: &str| std::collections::BTreeSet::from_iter(text.chars());
    let is_dropped = typed.len() < name.len() && typed.chars().next() == name.chars().next();
    name.len() >= LONG_NAME || is_dropped || letters(&typed) == letters(&name)
}
