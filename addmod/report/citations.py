"""The works that a methods paragraph may cite."""

CITATIONS = {
    "spam": "Ravikumar, P., Lafferty, J., Liu, H. and Wasserman, L. (2009). Sparse additive models. Journal of the Royal Statistical Society B, 71, 1009–1030.",
    "rkhs": "Raskutti, G., Wainwright, M. J. and Yu, B. (2012). Minimax-optimal rates for sparse additive models over kernel classes via convex programming. Journal of Machine Learning Research, 13, 389–427.",
    "cram": "Foygel, R., Horrell, M., Drton, M. and Lafferty, J. (2012). Nonparametric reduced rank regression. Advances in Neural Information Processing Systems, 25, 1628–1636.",
    "cca": "Balakrishnan, S., Puniyani, K. and Lafferty, J. (2012). Sparse additive functional and kernel CCA. Proceedings of the 29th International Conference on Machine Learning.",
    "nonparanormal": "Liu, H., Lafferty, J. and Wasserman, L. (2009). The nonparanormal: semiparametric estimation of high dimensional undirected graphs. Journal of Machine Learning Research, 10, 2295–2328.",
    "skeptic": "Liu, H., Han, F., Yuan, M., Lafferty, J. and Wasserman, L. (2012). High-dimensional semiparametric Gaussian copula graphical models. Annals of Statistics, 40, 2293–2326.",
    "glasso": "Friedman, J., Hastie, T. and Tibshirani, R. (2008). Sparse inverse covariance estimation with the graphical lasso. Biostatistics, 9, 432–441.",
    "ebic": "Chen, J. and Chen, Z. (2008). Extended Bayesian information criteria for model selection with large model spaces. Biometrika, 95, 759–771.",
    "ebic_graph": "Foygel, R. and Drton, M. (2010). Extended Bayesian information criteria for Gaussian graphical models. Advances in Neural Information Processing Systems, 23.",
    "stars": "Liu, H., Roeder, K. and Wasserman, L. (2010). Stability approach to regularization selection (StARS) for high dimensional graphical models. Advances in Neural Information Processing Systems, 23.",
    "westfall_young": "Westfall, P. H. and Young, S. S. (1993). Resampling-Based Multiple Testing. Wiley.",
    "copula_pca": "Han, F. and Liu, H. (2012). Semiparametric principal component analysis. Advances in Neural Information Processing Systems, 25.",
    "truncated_power": "Yuan, X.-T. and Zhang, T. (2013). Truncated power method for sparse eigenvalue problems. Journal of Machine Learning Research, 14, 899–925.",
    "parallel_analysis": "Horn, J. L. (1965). A rationale and test for the number of factors in factor analysis. Psychometrika, 30, 179–185.",
    "fellner_schall": "Wood, S. N. and Fasiolo, M. (2017). A generalized Fellner-Schall method for smoothing parameter optimization with application to Tweedie location, scale and shape models. Biometrics, 73, 1071–1081.",
    "relaxed_lasso": "Meinshausen, N. (2007). Relaxed lasso. Computational Statistics and Data Analysis, 52, 374–393.",
    "smooth_tests": "Wood, S. N. (2013). On p-values for smooth components of an extended generalized additive model. Biometrika, 100, 221–228.",
}
