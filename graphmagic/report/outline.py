def outline(report, graph):
    return ""
