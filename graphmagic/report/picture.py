def picture(report, graph):
    return ""
